package expr

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/jsonpath"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

const jsonEvalStart = "json-eval("

var (
	inProperty = regexp.MustCompile(`^\$(ctx|trp|axis2):([\w-]+)`)
	pathPart   = regexp.MustCompile(`\{\s*((?:\$\w+:|get-property\()[^{}]*)\}`)
)

type jsonEval struct {
	// look and name are the property that holds the JSON. Without them it is the body.
	look lookUp
	name string
	// path is nil if it has parts to fill in. Each part then follows the literal of its index.
	path     *jsonpath.Path
	literals []string
	parts    []*Expr
}

// CompileJSON compiles a JSONPath, with or without json-eval(…) around it.
func CompileJSON(source config.Value, e *config.Element) *Expr {
	text := source.Trimmed()
	if inner, wrapped := strings.CutPrefix(text, jsonEvalStart); wrapped {
		text = strings.TrimSpace(strings.TrimSuffix(inner, ")"))
	}
	j := &jsonEval{}
	if m := inProperty.FindStringSubmatch(text); m != nil {
		j.look, j.name, text = variableScopes[m[1]], m[2], "$"+text[len(m[0]):]
	}
	j.literals = pathPart.Split(text, -1)
	for _, m := range pathPart.FindAllStringSubmatch(text, -1) {
		part := source
		part.Raw = m[1]
		j.parts = append(j.parts, compileXPath(part, e))
	}
	text, _ = j.fill(func(*Expr) (string, error) { return "0", nil })
	path, err := jsonpath.Compile(text)
	if syntax, ok := errors.AsType[*jsonpath.SyntaxError](err); ok {
		source.Invalid("JSONPath, %s: %s", where(text, syntax.Offset), syntax.Message)
	} else if err != nil {
		source.Invalid("bad JSONPath: %v", err)
	}
	if j.parts == nil {
		j.path = path
	}
	return &Expr{json: j}
}

var quoteInPath = strings.NewReplacer(`\`, `\\`, `'`, `\'`, `"`, `\"`)

// fill writes each part as one name, number or string, so that a value cannot change the path.
func (j *jsonEval) fill(value func(*Expr) (string, error)) (string, error) {
	var out strings.Builder
	quote := byte(0)
	for i, part := range j.parts {
		literal := j.literals[i]
		for k := 0; k < len(literal); k++ {
			switch c := literal[k]; {
			case c == '\\':
				k++
			case c == quote:
				quote = 0
			case quote == 0 && (c == '\'' || c == '"'):
				quote = c
			}
		}
		text, err := value(part)
		if err != nil {
			return "", err
		}
		_, notNumber := strconv.ParseInt(text, 10, 64)
		switch text = quoteInPath.Replace(text); {
		case quote != 0:
			out.WriteString(literal + text)
		case strings.HasSuffix(literal, "."):
			out.WriteString(literal + "['" + text + "']")
		case notNumber == nil:
			out.WriteString(literal + text)
		default:
			out.WriteString(literal + "'" + text + "'")
		}
	}
	return out.String() + j.literals[len(j.parts)], nil
}

func (j *jsonEval) compiled(m Input) (*jsonpath.Path, error) {
	if j.path != nil {
		return j.path, nil
	}
	text, err := j.fill(func(part *Expr) (string, error) { return part.Text(m) })
	if err != nil {
		return nil, err
	}
	return jsonpath.Compile(text)
}

// root returns nil if there is no body, or the property is not set.
func (j *jsonEval) root(m Input) (*jsontree.Value, error) {
	if j.look == nil {
		return m.Payload.JSON()
	}
	v, _ := j.look(m, j.name)
	if v.Type == message.XMLType {
		return payload.ToJSON(xmltree.Markup(v.Text)), nil
	}
	if strings.TrimSpace(v.Text) == "" {
		return nil, nil
	}
	root, err := jsontree.Parse([]byte(v.Text))
	if err != nil {
		return nil, fmt.Errorf("the property %q is not JSON: %w", j.name, err)
	}
	return root, nil
}

func (j *jsonEval) read(m Input) (*jsontree.Value, error) {
	root, err := j.root(m)
	if root == nil {
		return nil, err
	}
	path, err := j.compiled(m)
	if err != nil {
		return nil, err
	}
	return path.Read(root)
}

// ReadsBody reports whether a json-eval reads the body rather than a property.
func (x *Expr) ReadsBody() bool { return x.json.look == nil }

// Locate finds the places that a json-eval matches in a JSON value.
func (x *Expr) Locate(m Input, root *jsontree.Value) ([]jsonpath.Location, error) {
	path, err := x.json.compiled(m)
	if err != nil {
		return nil, err
	}
	return path.Locate(root)
}
