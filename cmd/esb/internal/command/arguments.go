package command

import (
	"cmp"
	"math"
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
		if flag, _, joined := strings.Cut(f, "="); !slices.Contains(known, flag) {
			return nil, usagef("%s has no flag %s%s", name, flag, hintOrHelp(flag, known, name))
		} else if !joined && takesValue(command, flag[2:]) {
			return nil, usagef("%s needs a value; write it after %s", flag, name)
		}
	}
	// The last argument may be "ID…", for one or more, or "[ID…]", for any number.
	least := len(strings.Fields(command.ArgsUsage))
	most := least
	if strings.Contains(command.ArgsUsage, "…") {
		least, most = least-strings.Count(command.ArgsUsage, "["), math.MaxInt
	}
	switch {
	case len(words) > most && slices.Contains(known, "--config"):
		return nil, usagef("%s takes no argument; write %[1]s --config %s", name, words[0])
	case len(words) > most:
		return nil, usagef("%q is one argument too many; see %s --help", words[most], name)
	case len(words) < least || slices.Contains(words, ""):
		return nil, usagef("an argument is missing; write %s %s", name, command.ArgsUsage)
	}
	return slices.Concat(path, flags, []string{"--"}, words), nil
}

// split returns each flag as one word, "--name" or "--name=value", apart from the other words.
func split(root *cli.Command, args []string) (flags, words []string, help bool, err error) {
	command := root
	for i := 0; i < len(args); i++ {
		arg := args[i]
		name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		switch {
		case arg == "--":
			return flags, append(words, args[i+1:]...), help, nil
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			words = append(words, arg)
			command = cmp.Or(command.Command(arg), command)
		case name == "h" || name == "help":
			help = true
		case takesValue(command, name) || findFlag(command, name) == nil && takesValue(root, name):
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

func takesValue(c *cli.Command, name string) bool {
	f := findFlag(c, name)
	_, isSwitch := f.(*cli.BoolFlag)
	return f != nil && !isSwitch
}

// findFlag looks through the subcommands too, since a flag may come before the name of its own.
func findFlag(c *cli.Command, name string) cli.Flag {
	for _, f := range c.Flags {
		if f.Names()[0] == name {
			return f
		}
	}
	for _, sub := range c.Subcommands {
		if f := findFlag(sub, name); f != nil {
			return f
		}
	}
	return nil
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
