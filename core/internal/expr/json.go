package expr

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/jsonpath"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/payload"
)

const jsonEvalStart = "json-eval("

var (
	inProperty = regexp.MustCompile(`^\$(ctx|trp|axis2):([\w-]+)`)
	pathPart   = regexp.MustCompile(`\{\s*((?:\$\w+:|get-property\()[^{}]*)\}`)
)

// jsonEval is the language json-eval.
type jsonEval struct {
	// look and name are the property that holds the JSON. Without them it is the body.
	look lookUp
	name string
	// path is nil if it has parts to fill in. Each part then follows the literal of its index.
	path     *jsonpath.Path
	literals []string
	parts    []*Expr
	// names are the steps of a plain path, if the body's tree is not worth building.
	names []string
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
	return &Expr{j}
}

// ForOneLook returns an expression with the same results, for a message that nothing else reads
// afterwards. It builds no tree of the body where it can do without. x may be nil.
func (x *Expr) ForOneLook() *Expr {
	if x == nil {
		return nil
	}
	j, isJSON := x.language.(*jsonEval)
	if !isJSON || j.look != nil || j.path == nil {
		return x
	}
	return &Expr{&jsonEval{path: j.path, names: j.path.Names()}}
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

func (j *jsonEval) eval(m Input) (Result, error) {
	v, err := j.read(m)
	return Result{JSON: v, Missing: v == nil}, err
}

// test holds only for the text true.
func (j *jsonEval) test(m Input) (bool, error) {
	v, err := j.read(m)
	return v != nil && strings.EqualFold(v.Text, "true"), err
}

// read returns nil if nothing matches, there is no body, or the property is not set.
func (j *jsonEval) read(m Input) (*jsontree.Value, error) {
	if j.names != nil {
		if v, ok := m.Payload.PickJSON(j.names); ok {
			return v, nil
		}
	}
	if j.look == nil {
		root, err := m.Payload.JSON()
		if root == nil {
			return nil, err
		}
		return j.readFrom(m, root)
	}
	v, _ := j.look(m, j.name)
	if strings.TrimSpace(v.Text) == "" {
		return nil, nil
	}
	memo := v.Memo()
	if known, ok := memo.Load(j); ok {
		return known.(*jsontree.Value), nil
	}
	root, err := treeOf(m.Memory(), v)
	if err != nil {
		return nil, fmt.Errorf("the property %q is not JSON: %w", j.name, err)
	}
	found, err := j.readFrom(m, root)
	if err == nil && j.parts == nil {
		memo.Store(j, found)
	}
	return found, err
}

func (j *jsonEval) readFrom(m Input, root *jsontree.Value) (*jsontree.Value, error) {
	path, err := j.compiled(m)
	if err != nil {
		return nil, err
	}
	return path.Read(m.Memory(), root)
}

// convertedKey is where the memo of a value that is XML has it as JSON.
type convertedKey struct{}

// treeOf reads even text as JSON, since the author has asked for a path in it.
func treeOf(memory *budget.Claim, v message.Value) (*jsontree.Value, error) {
	if err := v.TakeForTree(memory); err != nil {
		return nil, err
	}
	if v.Kind() != message.XMLKind {
		return v.ParseJSON()
	}
	memo := v.Memo()
	if known, ok := memo.Load(convertedKey{}); ok {
		return known.(*jsontree.Value), nil
	}
	tree, err := payload.ConvertToJSON(memory, v.Elements())
	if err == nil {
		memo.Store(convertedKey{}, tree)
	}
	return tree, err
}

func (j *jsonEval) InBody() bool { return j.look == nil }

func (j *jsonEval) Locate(m Input, root *jsontree.Value) ([]jsonpath.Location, error) {
	path, err := j.compiled(m)
	if err != nil {
		return nil, err
	}
	return path.Locate(m.Memory(), root)
}
