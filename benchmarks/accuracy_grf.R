# grf's effects for benchmarks/accuracy_peers.py. Arguments: a folder of arrays, columns, threads.
arguments <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(arguments[1], name)
numbers <- function(name) readBin(path(name), "double", file.size(path(name)) / 8)

X <- matrix(numbers("X"), ncol = as.integer(arguments[2]))
test <- matrix(numbers("test"), ncol = ncol(X))
arm <- numbers("arm")
chances <- if (file.exists(path("chances"))) matrix(numbers("chances"), nrow = nrow(X))
threads <- as.integer(arguments[3])
settings <- list(
  num.trees = 300, min.node.size = max(5, nrow(X) %/% 1000), num.threads = threads, seed = 0,
  compute.oob.predictions = FALSE
)
forest <- if (max(arm) == 1) {
  do.call(grf::causal_forest, c(list(X, numbers("y"), arm, W.hat = chances[, 2]), settings))
} else {
  do.call(grf::multi_arm_causal_forest, c(list(X, numbers("y"), factor(arm), W.hat = chances), settings))
}
writeBin(as.vector(predict(forest, test, num.threads = threads)$predictions), path("effects"))
