#compdef astra
# Completion for astra. Add this to ~/.zshrc, after compinit: eval "$(astra completion zsh)"
_astra() {
    local -a lines described
    local line result=1
    lines=("${(@f)$(command astra --complete "${(@Q)words[2,CURRENT]}" 2>/dev/null </dev/null)}")
    [[ $PREFIX == --*=* ]] && compset -P 1 '*='
    for line in "${(@)lines[2,-1]}"; do
        described+=("${${line/$'\t'/:}%:}")
    done
    _describe -V astra described && result=0
    case $lines[1] in
        files) _files && result=0 ;;
        folders) _files -/ && result=0 ;;
    esac
    return result
}
if [[ $funcstack[1] == _astra ]]; then
    _astra "$@"
else
    compdef _astra astra
fi
