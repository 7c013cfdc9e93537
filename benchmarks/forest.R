# grf's side of benchmarks/forest.py, which writes FOLDER's inputs and reads its outputs.
# Usage: Rscript forest.R FOLDER COLUMNS TREES ROWS_AN_ARM TRIED CENTRING INTERVALS THREADS
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
settings <- as.list(as.integer(arguments[-1]))
names(settings) <- c("columns", "trees", "leaf", "tried", "centring", "intervals", "threads")

read_table <- function(name, columns) {
  path <- file.path(folder, name)
  matrix(readBin(path, "double", file.size(path) / 8), ncol = columns, byrow = TRUE)
}
X <- read_table("X", settings$columns)
fresh <- read_table("fresh", settings$columns)
given <- read_table("given", 4) # outcome, treatment, expected outcome, propensity

invisible(loadNamespace("grf"))
fitting <- system.time(
  forest <- grf::causal_forest(
    X, given[, 1], given[, 2],
    Y.hat = if (settings$centring) NULL else given[, 3], W.hat = given[, 4],
    num.trees = settings$trees, min.node.size = settings$leaf, mtry = settings$tried,
    num.threads = settings$threads, seed = 1
  )
)
predicting <- system.time(
  found <- predict(
    forest, fresh,
    estimate.variance = settings$intervals == 1, num.threads = settings$threads
  )
)
seconds <- c(fitting[["elapsed"]], predicting[["elapsed"]])
writeBin(c(seconds, found$predictions, found$variance.estimates), file.path(folder, "result"))
