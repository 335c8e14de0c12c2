# Bash completion for anytest. It reads commands, options, names and keys from what the program
# prints, so it knows whatever the program does.
# shellcheck shell=bash

# The candidates on standard input that begin with $1.
_anytest_offer() {
    local word
    while IFS= read -r word; do
        [[ ! $word || $word != "$1"* ]] || COMPREPLY+=("$word")
    done
}

_anytest_files() {
    compopt -o filenames 2>/dev/null
    _anytest_offer "" < <(compgen "$1" -- "$cur")
}

_anytest_commands() {
    "$program" --help | sed -n '/^  anytest /!s/^  \([a-z][a-z-]*\) .*/\1/p'
}

# A shipped file also goes by its folder, as in cases/voq-switch.
_anytest_in_conf() {
    local bin
    bin=$(dirname "$(readlink -f "$(type -P "$program")")")
    find "$bin/../share/anytest/conf" "$bin/../../conf" -maxdepth 2 -name '*.cfg' -printf '%P\n' \
        2>/dev/null | sed 's/\.cfg$//'
}

# The shipped names under a heading of `anytest list`; failing those, files.
_anytest_shipped() {
    _anytest_offer "$cur" < <("$program" list | sed -n "/^$1/,/^\$/s/^  \([^ ]*\).*/\1/p")
    [[ ${COMPREPLY[0]-} || $cur != ?*/* ]] || _anytest_offer "$cur" < <(_anytest_in_conf)
    [[ ${COMPREPLY[0]-} ]] || _anytest_files -f
}

# The words of a text that begins "a, b or c", or else those that it has alone in brackets.
_anytest_choices() {
    local plain word='[a-z0-9_]+'
    plain=$(sed -E 's/ \([^)]*\)//g' <<<"$1")
    if [[ $plain =~ ^(($word, )*$word or $word)($|[.\;:,]) ]]; then
        sed -E 's/, | or /\n/g' <<<"${BASH_REMATCH[1]}"
    else
        grep -oE "\($word\)" <<<"$1" | tr -d '()'
    fi
}

_anytest_keys() {
    [[ $cur != *=* ]] || return 0
    compopt -o nospace 2>/dev/null
    _anytest_offer "$cur" < <(
        "$program" help keys | sed -n 's/\[\]//g; s/^  \([a-z][a-zA-Z0-9_.]*\): .*/\1=/p' | sort -u
    )
}

# Completes the value of the option $1, by its name in the help.
_anytest_value() {
    local row pattern='^  (-[a-z], )?[^ ]+ (\[?[A-Z][^ ]*) *(.*)'
    row=$(grep -m 1 -E -- "^  (-[a-z], )?$1[ ,]" <<<"$help") && [[ $row =~ $pattern ]] || return
    case ${BASH_REMATCH[2]} in
    T) _anytest_shipped Testbeds ;;
    KEY=*) _anytest_keys ;;
    DIR) _anytest_files -d ;;
    *FILE* | PATH) _anytest_files -f ;;
    *) _anytest_offer "$cur" < <(_anytest_choices "${BASH_REMATCH[3]}") ;;
    esac
}

_anytest_options() {
    sed -nE '/^  -/{s/^  (-[^ ,]*)(, (-[^ ,]*))?.*/\1\n\3/p}' <<<"$help"
    [[ $help == *" --help,"* ]] || echo --help
}

# Completes operand number $1, by its name in the usage line.
_anytest_operand() {
    local usage name text
    read -r -a usage <<<"${help%%$'\n'*}"
    name=${usage[$1 + 3]-}
    name=${name//[][]/}
    text=${help//$'\n'/ }
    case ${words[1]}:$name in
    *:SCENARIO) _anytest_shipped Scenarios ;;
    suite:NAME) _anytest_shipped Suites ;;
    help:COMMAND) _anytest_offer "$cur" < <(_anytest_commands && echo keys && echo findings) ;;
    *:VERB | *:STAGE) _anytest_offer "$cur" < <(_anytest_choices "${text#*"$name is "}") ;;
    *:PATH | *:RUN | *:[AB]) _anytest_files -f ;;
    *) _anytest_offer "$cur" < <(_anytest_options) ;;
    esac
}

_anytest_takes_value() {
    [[ $1 =~ ^-[a-z0-9-]+$ ]] && grep -qE -- "^  (-[a-z], )?$1(, [^ ]+)? \[?[A-Z]" <<<"$help"
}

# Bash breaks words at "=". This joins them again, except that --flag=value becomes two words.
_anytest_split() {
    local index word
    for ((index = 0; index <= COMP_CWORD; index++)); do
        word=${COMP_WORDS[index]-}
        if [[ $word == = && ${words[-1]} == --* ]]; then
            ((index < COMP_CWORD)) || words+=("")
        elif ((index > 1)) && [[ $word == = || ${words[-1]} == *= && $word != -* ]]; then
            words[-1]+=$word
        else
            words+=("$word")
        fi
    done
}

_anytest() {
    local program=${COMP_WORDS[0]/#\~\//$HOME/} words=() cur help index operands=0
    COMPREPLY=()
    _anytest_split
    cur=${words[-1]}
    if ((${#words[@]} == 2)); then
        _anytest_offer "$cur" < <(_anytest_commands && printf '%s\n' --help --version)
        return
    fi
    help=$("$program" help "${words[1]}" 2>/dev/null) || return 0
    for ((index = 2; index < ${#words[@]} - 1; index++)); do
        [[ ${words[index]} == -* ]] || _anytest_takes_value "${words[index - 1]}" || ((++operands))
    done
    if [[ $cur == -* ]]; then
        _anytest_offer "$cur" < <(_anytest_options)
    elif _anytest_takes_value "${words[-2]}"; then
        _anytest_value "${words[-2]}"
    else
        _anytest_operand "$operands"
    fi
    return 0
}

complete -F _anytest anytest
