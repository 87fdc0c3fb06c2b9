package expr

import (
	"errors"
	"fmt"
	"strings"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/xpath"
)

// parseFunctions are how an author says that a text is XML or JSON. Blank text gives null, as an
// unset property does.
var parseFunctions = map[string]func(message.Value) (Result, error){
	"parse-xml": func(v message.Value) (Result, error) {
		if v.ParseXML() == nil {
			return Result{}, errors.New("the text is not well-formed XML")
		}
		// As a STRING, it is all of the markup even where one element has text of its own.
		r := resultOf(v.WithType(message.XMLType).WithType(""))
		r.Nodes = nodesOf(r.value)
		return r, nil
	},
	"parse-json": func(v message.Value) (Result, error) {
		tree, err := v.ParseJSON()
		if err != nil {
			return Result{}, err
		}
		r := resultOf(v.AsParsed(tree))
		r.JSON = tree
		return r, nil
	},
}

func parseFunction(name string) xpath.Function {
	parse := parseFunctions[name]
	return func(e xpath.Env, args []xpath.Value) (xpath.Value, error) {
		v := stringOf(args[0])
		if strings.TrimSpace(v.Text) == "" {
			return nil, nil
		}
		if err := v.TakeForTree(e.(*env).Memory()); err != nil {
			return nil, err
		}
		r, err := parse(v)
		if err != nil {
			return nil, fmt.Errorf("%s(): %w", name, err)
		}
		return hold(r), nil
	}
}
