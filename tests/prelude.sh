# shellcheck shell=bash
# What the `run` of each pytest suite begins with: the repository's root as the current folder, and
# FRAZIL_TEST_BINARIES as an absolute path.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

profile=${FRAZIL_TEST_PROFILE:-dev}
[[ $profile == dev ]] && profile=debug
FRAZIL_TEST_BINARIES=$(cd "${FRAZIL_TEST_BINARIES:-${CARGO_TARGET_DIR:-target}/$profile}" && pwd)
export FRAZIL_TEST_BINARIES

# restart_under_services COMMAND...: returns only if this already runs under them.
restart_under_services() {
    if [[ -z ${FRAZIL_TEST_PYTHON:-} ]]; then
        exec "${FRAZIL_TEST_SERVICES:-tests/services/with-services}" "$@"
    fi
}
