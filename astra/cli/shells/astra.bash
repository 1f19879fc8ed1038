# Completion for astra. Add this to ~/.bashrc: eval "$(astra completion bash)"
_astra() {
    local words=() word paths value text rows=()
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ $word == = ]] || words+=("$word") # bash splits --option=value into three words.
    done
    COMPREPLY=()
    {
        read -r paths
        while IFS=$'\t' read -r value text; do
            COMPREPLY+=("$value")
            printf -v word '%-22s  %s' "$value" "$text"
            rows+=("$word")
        done
    } < <(command astra --complete "${words[@]}" "$2" 2>/dev/null </dev/null)
    # Descriptions are added only when bash lists the candidates, so none can be put on the command line.
    if [[ ${COMP_TYPE-} == 63 && ${#rows[@]} -gt 1 ]]; then
        COMPREPLY=("${rows[@]}")
    fi
    # bash 3, which macOS has, lacks compopt and always falls back on files.
    case $paths in
        folders) compopt +o default -o plusdirs 2>/dev/null ;;
        none) compopt +o default 2>/dev/null ;;
    esac
    return 0
}
complete -o default -F _astra astra
