package flow

// Template is a sequence with parameters.
type Template struct {
	*Sequence
	Parameters []Parameter
}

// Parameter is one that a template declares. Default is nil if it has none.
type Parameter struct {
	Name      string
	Mandatory bool
	Default   *string
}
