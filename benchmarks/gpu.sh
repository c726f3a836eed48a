#!/usr/bin/env bash
# The CUDA tests, then the GPU benchmark. Arguments go to clocked.py.
set -euo pipefail
cd "$(dirname "$0")/.."
python -c 'import sys, torch; print(torch.cuda.get_device_name()) if torch.cuda.is_available() else sys.exit("torch finds no CUDA GPU")'
python -m pytest tests/backends/clocked/test_cuda.py tests/learning/test_surrogate.py
python benchmarks/clocked.py --device cuda "$@"
