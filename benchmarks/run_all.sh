#!/usr/bin/env bash
# Every benchmark, one after another: about three hours on two cores. Run it on an otherwise idle machine.
# Needs TAGMINE_DATA and, from Debian: nginx libnginx-mod-http-echo tesseract-ocr wordnet-base fonts-liberation
# fonts-urw-base35 fonts-crosextra-carlito. The peers get environments of their own under the scratch folder.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(realpath -m "${1:-.tools/benchmarks}")

peer() {
  local home=$scratch/$1
  shift
  [ -f "$home/ready" ] || { python3 -m venv "$home" && "$home/bin/pip" install -q "$@" && touch "$home/ready"; }
}
peer img2dataset img2dataset==1.47.0
peer autofaiss autofaiss==2.18.0 pyarrow==25.0.1 scipy
peer torch torch==2.13.0 transformers pillow pyarrow
img2dataset=(--img2dataset "$scratch/img2dataset")
autofaiss=(--autofaiss "$scratch/autofaiss/bin/python")
torch=(--torch "$scratch/torch/bin/python")

run() {
  printf '\n== %s\n' "$1"
  .venv/bin/python "benchmarks/$1" "${@:2}"
}
run encoder.py "${torch[@]}" --photos "$scratch/photos"
run job.py "$scratch" --corel
run crawl.py "${img2dataset[@]}" --photos "$scratch/photos"
run long_list.py
run index.py "$scratch" "${autofaiss[@]}"
run scale.py "$scratch" "${autofaiss[@]}"
run end_to_end.py "${img2dataset[@]}" "${autofaiss[@]}" "${torch[@]}"
run query.py
run accuracy.py
run methods.py
run pages.py
