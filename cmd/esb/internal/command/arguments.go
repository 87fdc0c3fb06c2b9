package command

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/near"
)

// arrange checks a command line and puts it in the only order that the library understands:
// command, flags, arguments. Users may write a flag anywhere before "--".
func arrange(commands []*cli.Command, args []string) ([]string, error) {
	root := &cli.Command{Subcommands: commands}
	if len(args) > 0 && args[0] == "--version" {
		args = slices.Concat([]string{"version"}, args[1:])
	}
	flags, words, help, err := split(root, args)
	if err != nil {
		return nil, err
	}
	if len(words) > 0 && words[0] == "help" {
		words, help = words[1:], true
	}

	command, path := root, []string{"esb"}
	for ; len(command.Subcommands) > 0 && len(words) > 0; words = words[1:] {
		next := command.Command(words[0])
		if next == nil {
			name := strings.Join(path, " ")
			return nil, usagef("%s has no command %q%s", name, words[0], hintOrHelp(words[0], commandNames(command), name))
		}
		command, path = next, append(path, next.Name)
	}
	name := strings.Join(path, " ")
	if help || len(args) == 0 {
		return append(path, "--help"), nil
	}
	if len(command.Subcommands) > 0 {
		return nil, usagef("%s needs a command: %s", name, strings.Join(commandNames(command), ", "))
	}

	var known []string
	for _, f := range command.Flags {
		known = append(known, "--"+f.Names()[0])
	}
	for _, f := range flags {
		if flag, _, _ := strings.Cut(f, "="); !slices.Contains(known, flag) {
			return nil, usagef("%s has no flag %s%s", name, flag, hintOrHelp(flag, known, name))
		}
	}
	switch wanted := strings.Fields(command.ArgsUsage); {
	case len(words) > len(wanted) && slices.Contains(known, "--config"):
		return nil, usagef("%s takes no argument; write %[1]s --config %s", name, words[0])
	case len(words) > len(wanted):
		return nil, usagef("%q is one argument too many; see %s --help", words[len(wanted)], name)
	case len(words) < len(wanted) || slices.Contains(words, ""):
		return nil, usagef("an argument is missing; write %s %s", name, command.ArgsUsage)
	}
	return slices.Concat(path, flags, []string{"--"}, words), nil
}

// split returns each flag as one word, "--name" or "--name=value", apart from the other words.
func split(root *cli.Command, args []string) (flags, words []string, help bool, err error) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		switch {
		case arg == "--":
			return flags, append(words, args[i+1:]...), help, nil
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			words = append(words, arg)
		case name == "h" || name == "help":
			help = true
		case takesValue(root, name):
			if !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1], "--") {
				i++
				value = args[i]
			}
			// An unset shell variable must not turn into the default, or into "every interface".
			if strings.TrimSpace(value) == "" {
				return nil, nil, false, usagef("--%s needs a value", name)
			}
			flags = append(flags, "--"+name+"="+value)
		default:
			flags = append(flags, "--"+strings.TrimLeft(arg, "-"))
		}
	}
	return flags, words, help, nil
}

// takesValue looks through every command, since a flag may come before the name of its own.
func takesValue(c *cli.Command, name string) bool {
	for _, f := range c.Flags {
		if _, isSwitch := f.(*cli.BoolFlag); f.Names()[0] == name {
			return !isSwitch
		}
	}
	return slices.ContainsFunc(c.Subcommands, func(sub *cli.Command) bool { return takesValue(sub, name) })
}

func commandNames(c *cli.Command) []string {
	var names []string
	for _, sub := range c.Subcommands {
		names = append(names, sub.Name)
	}
	return names
}

func hintOrHelp(word string, known []string, command string) string {
	if hint := near.Hint(word, known); hint != "" {
		return hint
	}
	return "; see " + command + " --help"
}
