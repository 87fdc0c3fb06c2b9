package command

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// completeWord starts the command line by which a shell asks for candidates. The words typed so far
// follow it, ending with the one under the cursor. Scripts that users have saved rely on it.
const completeWord = "__complete"

// Each script asks esb, so a saved one never goes stale, and offers file names if esb offers nothing.
const (
	bashCompletion = `_esb() {
	local IFS=$'\n'
	COMPREPLY=($("${COMP_WORDS[0]}" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _esb esb
`
	zshCompletion = `#compdef esb
_esb() {
	local -a found
	found=(${(f)"$("${words[1]}" __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	if (($#found)); then
		compadd -a found
	else
		compset -P '--*='
		_files
	fi
}
if [[ $funcstack[1] == _esb ]]; then
	_esb "$@"
else
	compdef _esb esb
fi
`
	fishCompletion = `function __esb_complete
	set -l words (commandline -opc)
	set -l current (commandline -ct)
	set -g __esb_found ($words[1] __complete $words[2..-1] "$current" 2>/dev/null)
	set -q __esb_found[1]
end
complete -c esb -n __esb_complete -f -a '$__esb_found'
`
)

func (p *program) completionCommand() *cli.Command {
	shell := func(name, script, example string) *cli.Command {
		return &cli.Command{
			Name:        name,
			Usage:       "print the script for " + name,
			Description: describe(example, "esb completion "+name),
			Action: func(*cli.Context) error {
				_, err := io.WriteString(p.stdout, script)
				return err
			},
		}
	}
	return &cli.Command{
		Name:        "completion",
		Usage:       "print a script with which a shell completes commands and flags",
		Description: describe("", "esb completion bash"),
		Subcommands: []*cli.Command{
			shell("bash", bashCompletion, "Add to ~/.bashrc: source <(esb completion bash)"),
			shell("zsh", zshCompletion, "Add to ~/.zshrc, after compinit: source <(esb completion zsh)"),
			shell("fish", fishCompletion, "Add to ~/.config/fish/config.fish: esb completion fish | source"),
		},
	}
}

// candidates returns the commands or flags that the last word can become.
func candidates(commands []*cli.Command, typed []string) []string {
	if len(typed) == 0 {
		return nil
	}
	// Bash makes a word of the sign in --name=value.
	before := slices.DeleteFunc(slices.Clone(typed[:len(typed)-1]), func(word string) bool { return word == "=" })
	root, current := &cli.Command{Subcommands: commands}, typed[len(typed)-1]
	_, words, _, err := split(root, before)
	if err != nil || slices.Contains(before, "--") {
		return nil // a flag's value, or an argument
	}
	command := root
	for _, word := range words {
		command = cmp.Or(command.Command(word), command)
	}
	names := commandNames(command)
	if len(words) == 0 {
		names = append(names, "help")
	}
	if strings.HasPrefix(current, "-") {
		names = []string{"--help"}
		for _, f := range command.Flags {
			names = append(names, "--"+f.Names()[0])
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, current) })
}
