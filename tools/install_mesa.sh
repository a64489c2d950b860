#!/usr/bin/env bash
# Unpacks Debian 13's rusticl into the given virtual environment, since Debian 12's computes wrong
# results. It needs a newer libc too, so bin/python-mesa is Python started with that.
set -euo pipefail

venv=$1
root=$venv/mesa
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | head -n 1)
[ -n "$mirror" ] || { echo "$0 needs Debian's package lists: run apt-get update" >&2 && exit 1; }
echo "Unpacking Debian 13's mesa-opencl-icd into $root"
chmod 755 "$work" # apt downloads as another user
mkdir -p "$root" "$work"/{lists,archives}/partial
touch "$work/status"
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$work/sources"
apart=(-qq -o Dir::Etc::sourcelist="$work/sources" -o Dir::Etc::sourceparts=- -o Dir::Cache="$work"
  -o Dir::State::lists="$work/lists" -o Dir::State::status="$work/status" -o Debug::NoLocking=true)
apt-get "${apart[@]}" update
apt-get "${apart[@]}" install --download-only --yes --no-install-recommends mesa-opencl-icd
for package in "$work"/archives/*.deb; do dpkg --extract "$package" "$root"; done
ln -sfn llvm-19/lib "$root/usr/lib/lib" # where its clang looks for headers

libraries=$root/usr/lib/$(uname -m)-linux-gnu
cat >"$venv/bin/python-mesa" <<EOF
#!/bin/sh
exec "$libraries"/ld-linux*.so.? --library-path "$libraries" --argv0 "\$0" "$venv/bin/python" "\$@"
EOF
chmod +x "$venv/bin/python-mesa"
echo "$libraries/libRusticlOpenCL.so.1" >"$root/rusticl.icd"
