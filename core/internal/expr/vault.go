package expr

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/secrets"
	"github.com/esb/esb/internal/xpath"
)

const vaultLookupName = "vault-lookup"

var (
	// laterVaultForm is the one ${…} expression that esb runs. The groups are the vault and the arguments.
	laterVaultForm = regexp.MustCompile(`^\$\{\s*(wso2|hashicorp)-vault\s*(\((?:\s|,|'[^']*'|"[^"]*")+\))\s*\}$`)
	writtenOut     = regexp.MustCompile(`^(?:'([^']*)'|"([^"]*)"|(true|false)\(\s*\))$`)
)

// vaultLookup is one call of vault-lookup(). It reads its secrets at the load, so that no message
// waits for a file, and all the messages of one configuration see the same values.
type vaultLookup struct {
	hashiCorp bool
	// secret is that of an alias which is written out.
	secret message.Value
	// files is set instead for an alias that is computed.
	files map[string]string
}

// load is given the source text of each argument.
func (v *vaultLookup) load(source config.Value, args []string) {
	lookup := config.Lookup{HashiCorp: v.hashiCorp}
	var computed []bool
	for _, arg := range args {
		text := writtenOut.FindStringSubmatch(arg)
		computed = append(computed, text == nil)
		if text == nil {
			text = make([]string, 4)
		}
		lookup.Args = append(lookup.Args, text[1]+text[2]+text[3])
	}
	place, err := lookup.Place()
	switch {
	case err != nil:
		source.Invalid("%v", err)
	case !computed[0] && (!v.hashiCorp || !slices.Contains(computed, true)):
		secret, _ := source.LookUp(lookup)
		v.secret = message.Setting(secret)
	case place == secrets.VariableOnly:
		source.Invalid("a computed alias cannot read a variable, since a caller might choose it; write the alias out, or keep the secrets as files in --secrets")
	default:
		v.loadFiles(source)
	}
}

func (v *vaultLookup) loadFiles(source config.Value) {
	var err error
	v.files, err = source.Source().All()
	_, isUnset := errors.AsType[secrets.UnsetError](err)
	switch {
	case isUnset:
		source.Unset("--secrets", "the secret of a computed alias has no value: %v", err)
	case err != nil:
		source.Invalid("the secret of a computed alias cannot be used: %v", err)
	}
	source.DependsOn(fmt.Sprintf("%x", config.FingerprintOf(v.files)))
}

func (v *vaultLookup) call(_ xpath.Env, args []xpath.Value) (xpath.Value, error) {
	if v.files == nil {
		return toXPath(v.secret, true), nil
	}
	lookup := config.Lookup{HashiCorp: v.hashiCorp}
	for _, arg := range args {
		lookup.Args = append(lookup.Args, xpath.String(arg))
	}
	secret, found := v.files[lookup.Alias()]
	if !found {
		return nil, fmt.Errorf("vault-lookup(): --secrets had no secret %.60q when the configuration was loaded", lookup.Alias())
	}
	return toXPath(message.Setting(secret), true), nil
}
