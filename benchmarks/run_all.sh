#!/usr/bin/env bash
# Every benchmark, or only those named, one after another. Run it on an otherwise idle machine.
# Needs TAGMINE_DATA and, from Debian: libimage-exiftool-perl nginx libnginx-mod-http-echo tesseract-ocr wordnet-base fonts-liberation
# fonts-urw-base35 fonts-crosextra-carlito. SCRATCH keeps the photos, and an environment for each peer.
# The peers need Python 3.12, img2dataset for `imghdr` and autofaiss for NumPy 1. PEER_PYTHON names one that is not on the PATH.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(realpath -m "${SCRATCH:-.tools/benchmarks}")
wanted=" $* "

peer() {
  local home=$scratch/$1
  shift
  [ -f "$home/ready" ] && return
  # pyenv would hide every Python but that of .python-version
  PYENV_VERSION=3.12 "${PEER_PYTHON:-python3.12}" -m venv --clear "$home" &&
    "$home/bin/pip" install -q "$@" && touch "$home/ready"
}

# Installs the peers that a benchmark's arguments name.
peers_of() {
  if [[ " $* " == *" --img2dataset "* ]]; then
    peer img2dataset img2dataset==1.47.0 || return
  fi
  if [[ " $* " == *" --autofaiss "* ]]; then
    peer autofaiss autofaiss==2.18.0 pyarrow==25.0.1 scipy
  fi
}
img2dataset=(--img2dataset "$scratch/img2dataset")
autofaiss=(--autofaiss "$scratch/autofaiss/bin/python")

failed=()
run() {
  [[ $wanted == "  " || $wanted == *" $1 "* ]] || return 0
  printf '\n== %s, after %d minutes\n' "$1" $((SECONDS / 60))
  peers_of "$@" && .venv/bin/python -u "benchmarks/$1.py" "${@:2}" || failed+=("$1")
}
run end_to_end "${img2dataset[@]}" "${autofaiss[@]}"
run job "$scratch/job"
run model "$scratch/model" "${TAGMINE_DATA:-../shared/data}/mirflickr"
run query --keep "$scratch/query"
run search "$scratch/search" "${TAGMINE_DATA:-../shared/data}/flickr8k"
run export "$scratch/export"
run accuracy "$scratch/accuracy" "${TAGMINE_DATA:-../shared/data}"/{corel5k,nuswide}
run duplicates "$scratch/duplicates" "${TAGMINE_DATA:-../shared/data}/corel5k"
run methods
run encoder "$scratch/job/500" --sizes 192
run gpu "$scratch/gpu"
run index "$scratch" "${autofaiss[@]}"
run pages printed speed handwriting crops --work "$scratch/pages"
run library "$scratch/library"
run long_list
run data_sets
run stress
run crawl "${img2dataset[@]}" --photos "$scratch/photos"
run scale "$scratch" "${autofaiss[@]}" --give-up 3
run growth "$scratch"
printf '\n== ended after %d minutes; failed: %s\n' $((SECONDS / 60)) "${failed[*]:-none}"
[ ${#failed[@]} = 0 ]
