#!/usr/bin/env bash
# The CUDA tests, compute-sanitizer's memory and race checks, and the main benchmarks.
# Usage: benchmarks/gpu.sh [--device cpu] [--out FILE]. With the CPU, the CUDA tests skip and no sanitizer runs.
set -euo pipefail
cd "$(dirname "$0")/.."
device=cuda
out=
while (($#)); do
    case $1 in
        --device) device=$2 ;;
        --out) out=$2 ;;
        *) echo "Unknown option $1" >&2; exit 2 ;;
    esac
    shift 2
done

# Every kernel branch on a small grid: regions, two load cases and projection; a solid; one design on the whole GPU.
# It fails at once if CUDA does not work.
small="import rrae_gpu as rg
grid = {'domain.elements': [40, 22], 'domain.element_size': 3.75}
rg.optimize('configs/bolted-bracket.toml', [0.4, 0.5], settings=grid, max_iterations=2, device='$device', solver='multigrid')
rg.optimize(rg.cantilever((13, 9, 7)), max_iterations=2, device='$device', solver='multigrid')
rg.optimize(rg.mbb_beam((260, 130)), max_iterations=1, device='$device', solver='multigrid')"
python -c "$small"

checks=()
if [[ $device == cuda ]]; then
    for tool in memcheck racecheck; do
        compute-sanitizer --tool $tool --kernel-name kns=blocks --error-exitcode 1 python -c "$small" &
        checks+=($!)
    done
fi
rrae-gpu doctor
pytest -q -n auto --maxprocesses 8 -m cuda
for check in ${checks[@]+"${checks[@]}"}; do wait "$check"; done

python benchmarks/run.py --device "$device" --only throughput solves scaling crews training solids \
    --out "${out:-benchmarks/results/$device.json}"
