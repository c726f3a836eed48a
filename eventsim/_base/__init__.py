"""Small tools that every other folder uses: errors, limits, checks, time, compilation, threads and atomic files."""
