# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Completion for ehca-run.  It reads --help, so it knows every option.

_ehca_run() {
    local word=$2 before=$3 help commands choices

    help=$("$1" --help 2>/dev/null)
    commands=$(sed -n 's/^       ehca-run \([a-z]*\) .*/\1/p' <<<"$help")
    if [ "$COMP_CWORD" -gt 1 ] &&
        grep -qxF -- "${COMP_WORDS[1]}" <<<"$commands"; then
        help=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null)
    fi

    # Bash splits "--card 2=ipath" at the equals sign.
    case ${COMP_WORDS[*]:0:COMP_CWORD+1} in
    *' --card '[1-9]' =' | *' --card '[1-9][0-9]' =') before=--card word= ;;
    *' --card '[1-9]" = $word" | *' --card '[1-9][0-9]" = $word")
        before=--card ;;
    esac

    if [[ $word == -* ]]; then
        choices=$(grep -E '^  -' <<<"$help" | cut -c3- | sed 's/  .*//' |
                  grep -oE -- '--[a-z-]+')
    elif [ "$COMP_CWORD" = 1 ]; then
        choices=$commands
    elif [[ $before =~ ^--[a-z-]+$ &&
        $help =~ $before\ (\[N=\])?\{([a-z,]+)\} ]]; then
        choices=${BASH_REMATCH[2]//,/ }
    fi
    mapfile -t COMPREPLY < <(compgen -W "${choices-}" -- "$word")
}

complete -o default -F _ehca_run ehca-run
