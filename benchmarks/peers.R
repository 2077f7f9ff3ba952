# Usage: Rscript peers.R TABLE ROWS COLUMNS RESPONSE DIST REPEATS
# TABLE holds doubles, column after column. Prints the best time and the log-likelihood.
arguments <- commandArgs(trailingOnly = TRUE)
rows <- as.integer(arguments[2])
columns <- strsplit(arguments[3], ",")[[1]]
data <- as.data.frame(matrix(readBin(arguments[1], "double", rows * length(columns)), rows))
names(data) <- columns
formula <- as.formula(paste(arguments[4], "~", paste(grep("^x", columns, value = TRUE), collapse = "+")))
dist <- arguments[5]

if (dist == "clm") {
  data$grade <- ordered(data$grade)
  invisible(loadNamespace("ordinal"))
  fit <- function() ordinal::clm(formula, data = data)
} else {
  library(survival)
  fit <- function() survreg(formula, data = data, dist = dist)
}

best <- Inf
for (i in seq_len(as.integer(arguments[6]))) {
  start <- Sys.time()
  model <- fit()
  best <- min(best, as.numeric(Sys.time() - start, units = "secs"))
}
cat(best, format(as.numeric(logLik(model)), digits = 15), "\n")
