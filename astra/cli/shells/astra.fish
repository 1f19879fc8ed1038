# Completion for astra. Run this once: astra completion fish >~/.config/fish/completions/astra.fish
function __astra_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -e words[1]
    set -l lines (command astra --complete $words "$typed" 2>/dev/null </dev/null)
    set -l option (string match -r -- '^--[^=]*=' "$typed")
    set -l value (string replace -r -- '^--[^=]*=' '' "$typed")
    set -l paths $lines[1]
    set -e lines[1]
    switch "$paths"
        case files
            set -a lines (__fish_complete_path "$value")
        case folders
            set -a lines (__fish_complete_directories "$value")
    end
    for line in $lines
        printf '%s%s\n' "$option" $line
    end
end
complete -c astra -f -k -a '(__astra_complete)'
