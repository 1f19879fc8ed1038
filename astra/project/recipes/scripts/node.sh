# shellcheck shell=sh disable=SC2154
export CI=true npm_config_cache="$scratch/npm" npm_config_audit=false npm_config_fund=false npm_config_fetch_retries=1
export npm_config_fetch_retry_mintimeout=1000 NODE_COMPILE_CACHE="$scratch/node"

# get PACKAGE VERSION
# Installs a package manager, unless the image has its own, which comes first on PATH.
get() {
    case $1 in pnpm) name=pnpm ;; *) name=yarn ;; esac
    command -v $name >/dev/null || (cd / && npm install --global --prefix "$HOME/.local" "$1@$2")
}

with_npm() {
    npm "$@" --include=dev
}

with_pnpm() {
    pnpm install --store-dir "$scratch/pnpm" "$@"
}

with_yarn() {
    # Yarn has a default registry of its own, which would win over the user's mirror.
    YARN_REGISTRY=$(npm config get registry) \
        yarn install --non-interactive --production=false --cache-folder "$scratch/yarn" "$@"
}

with_modern_yarn() {
    YARN_NPM_REGISTRY_SERVER=${YARN_NPM_REGISTRY_SERVER:-$(npm config get registry)} YARN_ENABLE_TELEMETRY=false \
        YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install
}
