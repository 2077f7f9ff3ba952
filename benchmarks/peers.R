# Usage: Rscript peers.R TABLE ROWS COLUMNS SETUP JOB REPEATS
# TABLE holds doubles, column after column. Prints the best time of JOB, and the number it gives.
arguments <- commandArgs(trailingOnly = TRUE)
rows <- as.integer(arguments[2])
columns <- strsplit(arguments[3], ",")[[1]]
data <- as.data.frame(matrix(readBin(arguments[1], "double", rows * length(columns)), rows))
names(data) <- columns
library(survival)
invisible(loadNamespace("ordinal"))
invisible(suppressMessages(eval(parse(text = arguments[4]))))
job <- parse(text = arguments[5])

best <- Inf
for (i in seq_len(as.integer(arguments[6]))) {
  start <- Sys.time()
  value <- suppressMessages(eval(job))
  best <- min(best, as.numeric(Sys.time() - start, units = "secs"))
}
cat(best, format(as.numeric(value), digits = 15), "\n")
