# Runs and models go to SQLite in the project's .liftline folder, or to MLFLOW_TRACKING_URI if set.
# For a team's server:
# uri: http://localhost:5000
experiment: liftline
