package config

import (
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/esb/esb/core/internal/secrets"
)

// Lookup is a call of one of WSO2's vault functions.
type Lookup struct {
	// HashiCorp is set for the function that takes a path and a field.
	HashiCorp bool
	Args      []string
}

// Place checks all of a call but its alias, and returns where the secret is looked for.
func (l Lookup) Place() (secrets.Place, error) {
	switch n := len(l.Args); {
	case l.HashiCorp && (n == 2 || n == 3):
		return secrets.FileOnly, nil
	case l.HashiCorp:
		return 0, errors.New("hashicorp:vault-lookup() takes a path and a field, which a namespace may come before")
	case n == 1 || n == 2:
		// WSO2 ignores a second argument that has no third.
		return secrets.FileOrVariable, nil
	case n != 3:
		return 0, errors.New("vault-lookup() takes an alias, or an alias, a type and 'false'")
	}
	switch strings.ToLower(strings.TrimSpace(l.Args[2])) {
	case "false":
	case "true":
		return 0, errors.New("vault-lookup() cannot decrypt a secret, which needs WSO2's key store; keep the plain value in the file or the variable, and write 'false'")
	default:
		return 0, errors.New("the third argument of vault-lookup() says whether the secret is encrypted; write 'false'")
	}
	switch strings.ToUpper(strings.TrimSpace(l.Args[1])) {
	case "ENV":
		return secrets.VariableOnly, nil
	case "FILE", "DOCKER":
		return secrets.FileOnly, nil
	}
	return 0, errors.New("the second argument of vault-lookup() says where the secret is; write 'ENV', 'FILE' or 'DOCKER'")
}

// Alias is the name of the secret. HashiCorp's namespace, path and field are folders and a file.
func (l Lookup) Alias() string {
	if !l.HashiCorp {
		return strings.TrimSpace(l.Args[0])
	}
	parts := make([]string, len(l.Args))
	for i, arg := range l.Args {
		parts[i] = strings.Trim(arg, "/ ")
	}
	// Unlike path.Join, this keeps a "..", for which the alias is then refused.
	return strings.Join(parts, "/")
}

// LookUp returns the secret of a call that is written in a value, or reports why there is none. The
// secret counts in the fingerprint of the value's element.
func (v Value) LookUp(l Lookup) (string, bool) {
	place, err := l.Place()
	if err != nil {
		v.Invalid("%v", err)
		return "", false
	}
	alias := l.Alias()
	secret, err := v.Source().Secret(alias, place)
	_, isUnset := errors.AsType[secrets.UnsetError](err)
	switch {
	case isUnset:
		v.Unset(alias, "the secret %q has no value: %v", alias, err)
	case err != nil:
		v.Invalid("the secret %q cannot be used: %v", alias, err)
	}
	v.DependsOn(secret)
	return secret, err == nil
}

const (
	vaultName = `((?:wso2:|hashicorp:)?vault-lookup|(?:wso2|hashicorp)-vault)`
	literal   = `(?:'[^']*'|"[^"]*")`
	vaultCall = vaultName + `\s*\(\s*(` + literal + `(?:\s*,\s*` + literal + `)*)\s*\)`
)

var (
	// A call is in braces, or is all of the value. The groups are its name and arguments in each of
	// these cases, and then the alias of $secret{…}.
	vaultForm    = regexp.MustCompile(`\$?\{\s*` + vaultCall + `\s*\}|^\s*` + vaultCall + `\s*$|\$secret\{([^{}]*)\}`)
	vaultMention = regexp.MustCompile(vaultName + `\s*\(|\$secret\{`)
	anyLiteral   = regexp.MustCompile(literal)

	endsInAuthority = regexp.MustCompile(`://[^/?@]*$`)
	// The address is an HTTP one, or a broker's such as jms:/orders.
	endsInQuery = regexp.MustCompile(`^(?i:https?://|[a-z0-9]+:/[^/]).*\?.*=$`)
)

// NamesSecret reports whether a value has a vault form in it.
func (v Value) NamesSecret() bool {
	// A plain search spares most values the pattern.
	mayName := strings.Contains(v.Raw, "vault") || strings.Contains(v.Raw, "$secret{")
	return mayName && vaultMention.MatchString(v.Raw)
}

// withSecrets replaces each vault form in a value. A secret is not searched in its turn.
func (v Value) withSecrets() (Value, bool) {
	if vaultMention.MatchString(vaultForm.ReplaceAllString(v.Raw, "")) {
		v.Invalid("%s is read when the configuration is loaded, so it takes a secret only by a fixed alias; write {wso2:vault-lookup('alias')}", v.Name)
		return v, false
	}
	written := v.Trimmed()
	var out strings.Builder
	done := 0
	complete := true
	for _, at := range vaultForm.FindAllStringIndex(written, -1) {
		secret, found := v.LookUp(lookupIn(written[at[0]:at[1]]))
		complete = complete && found
		out.WriteString(written[done:at[0]])
		out.WriteString(escapeInURL(written[:at[0]], secret, written[at[1]:]))
		done = at[1]
	}
	v.Raw = out.String() + written[done:]
	return v, complete
}

func lookupIn(form string) Lookup {
	groups := vaultForm.FindStringSubmatch(form)
	name := groups[1] + groups[3]
	if name == "" {
		return Lookup{Args: []string{groups[5]}}
	}
	l := Lookup{HashiCorp: strings.HasPrefix(name, "hashicorp")}
	for _, quoted := range anyLiteral.FindAllString(groups[2]+groups[4], -1) {
		l.Args = append(l.Args, quoted[1:len(quoted)-1])
	}
	return l
}

// escapeInURL escapes a secret that is a URL's user or password, or a value in an address's query,
// so that a rotation to one with an @ or an & does not change what the URL means.
func escapeInURL(before, secret, after string) string {
	// Message Broker's URLs take a password as it is.
	isUser := endsInAuthority.MatchString(before) && strings.Contains(after, "@") && !strings.Contains(after, "brokerlist=")
	if !isUser && !endsInQuery.MatchString(before) {
		return secret
	}
	return strings.ReplaceAll(url.QueryEscape(secret), "+", "%20")
}
