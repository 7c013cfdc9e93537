# AutoUplift blends its own candidates. To set learners side by side, use compare.yaml.
candidates: [auto]
held_out: 0.25
