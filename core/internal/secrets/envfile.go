package secrets

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/joho/godotenv"

	"github.com/esb/esb/internal/userfile"
)

const maxEnvFileSize = 256 << 10

// godotenv would change some passwords: it expands $NAME, and misreads an escaped quote or backslash
// before a closing quote. So it is shown two control characters, which no file may have, in place of
// a dollar and after an escape.
const (
	dollar    = "\x00"
	separator = "\x01"
)

var (
	protect = strings.NewReplacer("$", dollar, `\\`, `\\`+separator, `\"`, `\"`+separator)
	restore = strings.NewReplacer(dollar, "$", separator, "")
	// godotenv would take the comment for the value.
	onlyComment = regexp.MustCompile(`^([\w. \t]+=)[ \t]+#.*`)
)

// ReadEnvFile reads the env file, if one is named. Its error quotes nothing of the file.
func (s *Source) ReadEnvFile() error {
	if s.EnvFile == "" {
		return nil
	}
	text, err := readText(os.DirFS(filepath.Dir(s.EnvFile)), filepath.Base(s.EnvFile), maxEnvFileSize)
	if err != nil {
		return userfile.WithoutPath(err)
	}
	s.variables, err = parseEnv(text)
	delete(s.variables, adminToken)
	return err
}

// parseEnv gives godotenv one statement at a time, since its errors have no line, and quote the file.
func parseEnv(text string) (map[string]string, error) {
	if strings.ContainsAny(text, dollar+separator) {
		return nil, errors.New("it is not text; save it as UTF-8")
	}
	all := map[string]string{}
	var statement strings.Builder
	first := 0
	for i, line := range strings.Split(protect.Replace(text), "\n") {
		continues := statement.Len() > 0
		if !continues {
			first = i + 1
			line = onlyComment.ReplaceAllString(line, "$1")
		}
		statement.WriteString(line + "\n")
		if continues && !strings.ContainsAny(line, `"'`) {
			continue
		}
		found, err := godotenv.Unmarshal(statement.String())
		if err != nil && strings.HasPrefix(err.Error(), "unterminated") {
			continue
		}
		if _, nameless := found[""]; err != nil || nameless {
			return nil, fmt.Errorf("line %d is not NAME=value; a name has letters, digits, _ and . only", first)
		}
		maps.Copy(all, found)
		statement.Reset()
	}
	if statement.Len() > 0 {
		return nil, fmt.Errorf("the quote in line %d is not closed", first)
	}
	for name, value := range all {
		all[name] = restore.Replace(value)
	}
	return all, nil
}
