# shellcheck shell=sh
# Usage: check-programs PROGRAM...
# Prints "standard" if each name means the system's own program, and nothing is set up to make it run another.
cd /workspace || exit
[ -z "${BASH_ENV:-}${LD_PRELOAD:-}${RIPGREP_CONFIG_PATH:-}${GIT_EXTERNAL_DIFF:-}${GIT_DIR:-}${CDPATH:-}" ] || exit
case :$PATH: in *:[!/]*) exit ;; esac # A relative folder would mean something else after a `cd`.

is_the_systems() {
    case $(command -v "$1") in
    "" | "$1" | "/bin/$1" | "/usr/bin/$1" | "/usr/local/bin/$1" | "/dev/astra/bin/$1") ;;
    *) return 1 ;;
    esac
}

# Even `git status` runs what a setting or a hook names, and does the same in each submodule.
git_is_plain() {
    is_the_systems git && is_the_systems grep || return
    command -v git >/dev/null || return 0
    plain='core\.(repositoryformatversion|bare|filemode|ignorecase|precomposeunicode|autocrlf|logallrefupdates)'
    plain="$plain|extensions\.(objectformat|refstorage)|user\.(name|email)|safe\.directory|init\.defaultbranch"
    plain="$plain|submodule\.active|include\.path"
    # What astra carries in from the user's config is in a read-only file, and names no program but astra's own filter.
    carried='file:/\.astra/git/[0-9a-f]+/settings'
    settings=$(git config --list --show-origin --name-only) || return
    ! echo "$settings" | grep -qvxE "${carried}[[:blank:]].*|[^[:blank:]]+[[:blank:]]($plain)|" || return
    hook=$(git rev-parse --git-path hooks/post-index-change 2>/dev/null) || return 0 # There is no repository.
    [ ! -e "$hook" ] && ! git ls-files --stage | grep -q '^160000 '
}

for program; do
    if [ "$program" = git ]; then git_is_plain || exit; else is_the_systems "$program" || exit; fi
done
echo standard
