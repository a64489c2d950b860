#!/usr/bin/env bash
# Unpacks Debian 13's rusticl into the given virtual environment, since Debian 12's computes wrong
# results. It needs a newer libc too, so bin/python-mesa is Python started with that.
set -euo pipefail

venv=$1
root=$venv/mesa
"$(dirname "$0")/unpack_debian.sh" "$root" trixie mesa-opencl-icd mesa-drm-shim

cat >"$venv/bin/python-mesa" <<EOF
#!/bin/sh
exec "$root/run" --argv0 "\$0" "$venv/bin/python" "\$@"
EOF
chmod +x "$venv/bin/python-mesa"
echo "$root/usr/lib/$(uname -m)-linux-gnu/libRusticlOpenCL.so.1" >"$root/rusticl.icd"
