#!/bin/sh
# build.sh OUT.jar [OmegaT.jar]: needs a JDK, 11 or later. The result is for that version of OmegaT.
set -eu
here=$(dirname "$0")
omegat_jar=${2:-/usr/share/omegat/OmegaT.jar}
[ -f "$omegat_jar" ] || { echo "build.sh: $omegat_jar does not exist" >&2; exit 1; }
build=$(mktemp -d)
trap 'rm -r "$build"' EXIT

# The preferences dialog came with OmegaT 4.1. A jar lists its file names uncompressed.
adapter=omegat3
if grep -q org/omegat/gui/preferences/PreferencesControllers "$omegat_jar"; then adapter=omegat4; fi
mkdir "$build/classes"
javac --release 8 -Xlint:-options -encoding UTF-8 -cp "$omegat_jar" -d "$build/classes" \
    "$here"/wlac/*.java "$here/$adapter"/wlac/*.java

cp "$here/MANIFEST.MF" "$build/"
sed -n 's/^version = "\(.*\)"/Plugin-Version: \1/p' "$here/../../pyproject.toml" >>"$build/MANIFEST.MF"
mkdir -p "$(dirname "$1")"
jar cfm "$1" "$build/MANIFEST.MF" -C "$build/classes" .
