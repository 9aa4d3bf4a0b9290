#!/usr/bin/env bash
# Builds FOLDER/python: the system's Python for arm64 with the codec's packages, run by qemu.
# Everything is unpacked under FOLDER, and the system's own package state is left alone.
set -euo pipefail
mkdir -p "$1"
folder=$(realpath "$1") pip=$2
qemu=$(command -v qemu-aarch64 || command -v qemu-aarch64-static) || {
    echo "qemu-aarch64 is missing. Install it with: apt-get install qemu-user" >&2
    exit 2
}

mkdir -p "$folder"/{lists/partial,cache/archives/partial,root}
touch "$folder/status"
apt=(
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64
    -o Dir::State::Lists="$folder/lists" -o Dir::State::status="$folder/status"
    -o Dir::Cache="$folder/cache" -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)"
)
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends -y python3 libstdc++6
for package in "$folder"/cache/archives/*.deb; do dpkg -x "$package" "$folder/root"; done
[ -e "$folder/root/lib" ] || ln -s usr/lib "$folder/root/lib"

version=$(readlink "$folder/root/usr/bin/python3" | sed 's/python//')
"$pip" install --upgrade --target "$folder/site" --python-version "$version" --only-binary :all: \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    numpy numba safetensors imagecodecs tifffile psutil tqdm

cat > "$folder/python" <<SCRIPT
#!/bin/sh
unset OPENBLAS_CORETYPE
export PYTHONPATH="$folder/site" NUMBA_CACHE_DIR="$folder/numba"
exec "$qemu" -cpu neoverse-n1 -L "$folder/root" "$folder/root/usr/bin/python3" "\$@"
SCRIPT
chmod +x "$folder/python"
