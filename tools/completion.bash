# Bash completion for lmpipe's tools. It reads a tool's own --help, so it cannot fall behind.

# The words that an option takes, from the tool's --help on stdin: a value spelled a|b, or the list
# that describes a NAME, TYPE, FORMAT or ACTION, after any label and its colon.
_lmpipe_choices() {
    sed -nE "s/^  (-., |    )$1 ([a-z0-9]+\|[^ ]+).*/\2/p
             s/^  (-., |    )$1 (NAME|TYPE|FORMAT|ACTION)(,\.\.\.|\|FILE)? +//p" |
        sed -E 's/\([^)]*\)//g; s/.*: //; s/ for .*//; s/ or /,/g' | tr ',|' '\n' |
        sed -nE 's/^ *([a-z0-9_-]+) *$/\1/p'
}

# Called with the command, the word being typed, and the word before it. Where this offers nothing,
# Bash offers files.
_lmpipe() {
    local words=
    if [[ $2 == -* ]]; then
        words=$(command "$1" --help 2>/dev/null | sed -nE 's/^  (-., |    )(--[a-z0-9-]+).*/\2/p')
    elif [[ $3 =~ ^--[a-z0-9-]+$ ]]; then
        words=$(command "$1" --help 2>/dev/null | _lmpipe_choices "$3")
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}

complete -o default -F _lmpipe tok shard train train-plot ckpt-eval ckpt-convert ckpt-fetch sample chat
