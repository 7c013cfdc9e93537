from liftline.cli import main

raise SystemExit(main())
