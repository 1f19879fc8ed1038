"""The programs that may run unasked, and the options with which they only read."""


def _options(letters: str, numbered: str = "", names: str = "") -> str:
    """Build the pattern of a program's allowed options.

    `letters` may be run together, and may end with one of `numbered` and its number. `names` are whole options.
    """
    number = rf"|-[{letters}]*[{numbered}]\d*" if numbered else ""
    return "|".join([f"--|-[{letters}]+{number}", *names.split()])


FOR_EACH_FILE = {"basename", "cat", "dirname", "du", "grep", "head", "ls", "nl", "stat", "wc"}
"""`xargs` and `find -exec` may start these. None is built into a shell, so the name means the same program there."""
HARMLESS = FOR_EACH_FILE | {
    *("cmp", "column", "comm", "cut", "df", "echo", "egrep", "false", "fold", "hexdump", "id", "jq", "md5sum"),
    *("nproc", "od", "paste", "pgrep", "printenv", "ps", "pwd", "readlink", "realpath", "rev", "sha1sum"),
    *("sha256sum", "sleep", "tac", "tail", "tr", "true", "type", "uname", "which", "whoami"),
}
"""No argument makes these write or run anything, so it does not matter what a glob or a variable turns into."""

_SEARCH = (
    "--(ignore-case|line-number|count|fixed-strings|word-regexp|invert-match|only-matching|quiet) "
    "--files-with(-matches|out-match) --colou?r(=(never|always|auto))? "
    r"--((after-|before-)?context|max-count|max-depth)(=\d+)?"
)
_REVISIONS = _options(
    "bpswuzMRiE",
    "nUSGL",
    r"-\d+ -[SG]\w.* -L[\d:].* --(no-color|color=never|oneline|graph|all|reverse|follow|first-parent|(no-)?merges) "
    "--(cached|staged|shortstat|numstat|summary|name-only|name-status|(no-)?patch|check|word-diff|quiet|exit-code) "
    "--(no-ext-diff|no-renames|abbrev-commit|ignore-all-space|ignore-space-change|count|left-right|no-decorate) "
    r"--(stat|decorate)(=\w+)? --(author|grep|since|until) "
    # A format may hold only these placeholders: %G would have gpg check a signature.
    "--(author|grep|since|until|after|before|max-count|date|diff-filter|unified|format|pretty)=([^%]|%[BDHabcdhns])*",
)
_TEST = "-[defhLnrswxz]"
OPTIONS = {
    "[": _TEST,
    "astra-terminal read": "--wait",
    "astra-terminal stop": "--wait",
    "astra-view": "",
    "cd": "",
    "command -v": "",
    "diff": _options("BNabciqruwxy", "U", r"--(brief|recursive|unified|color=never) --exclude(=.*)?"),
    "file": _options("Lbi", names="--(brief|mime|mime-type|mime-encoding)"),
    "find": r"-[HLP]|-\d+[ckMG]?|-(i?name|i?path|i?wholename|i?regex|regextype|type|m(ax|in)depth|size|empty|newer)"
    r"|-([acm]time|[acm]min|perm|user|executable|readable|xdev|prune|print[0f]?|ls|quit|not|or?|a|and)",
    "rg": _options(
        "0FHILNPSTUabcefghilnopqstuvwx",
        "ABCMdm",
        f"{_SEARCH} -[tT][a-z]+ -g.+ --(files|hidden|(no-)?heading|no-ignore(-vcs)?|smart-case|multiline|pcre2) "
        "--(json|stats|vimgrep|column|trim|follow|count-matches|type-list) "
        "--((no|with)-filename|no-messages|no-line-number) "
        "--(i?glob|type|type-not|regexp|sort|max-columns|max-filesize|replace)(=.*)?",
    ),
    "sed": "-[nEre]+",
    "sort": _options("Vbdfghnrsuz", names=r"-[nru]*k[\d,.hnr]* -t.? --(reverse|unique|numeric-sort)"),
    "test": _TEST,
    "tree": _options("CDFIPadfhips", "L", r"--(dirsfirst|noreport|gitignore|prune|du) --(filelimit|charset)(=\w+)?"),
    "uniq": _options("cdiu"),
    "git blame": _options("eswlt", names=r"-L[\d,+]* --date=\w+"),
    "git branch": _options("arv", names="--(show-current|all|list|no-color)"),
    "git cat-file": _options("epst"),
    "git check-ignore": _options("nqv"),
    "git describe": "--(tags|always|long)",
    "git diff": _REVISIONS,
    "git grep": _options("EFHILPcehilnoqvw", "ABC", f"{_SEARCH} --(name-only|untracked|cached)"),
    "git log": _REVISIONS,
    "git ls-files": _options("cdimosz", names="--(others|exclude-standard|cached|modified|ignored|stage|eol)"),
    "git ls-tree": _options("dlrt", names="--(name-only|full-tree)"),
    "git merge-base": "--is-ancestor",
    "git remote": "-v",
    "git rev-list": _REVISIONS,
    "git rev-parse": "--(short|abbrev-ref|show-toplevel|verify|git-dir|is-inside-work-tree)",
    "git shortlog": _options("ens", names="--(all|no-merges)"),
    "git show": _REVISIONS,
    "git stash list": "",
    "git status": _options("bs", names=r"-u(no|all)? --(short|branch|ignored) --(porcelain|untracked-files)(=\w+)?"),
    "git tag": "-l|--list",
}
"""Each word that starts with a dash must match, wherever it stands. So it does not matter which take a value."""
NO_OPERANDS = {"uniq", "git branch", "git remote", "git tag"}
"""An operand of these would name something to write. After `--`, every word is an operand."""
