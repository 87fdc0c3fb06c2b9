package store

// KnownStore is a durable store that a data directory has a record of.
type KnownStore struct {
	// Name is the name that its plugin knows it by.
	Name string
	// Class is the name of its plugin.
	Class string
	// Folder is the plugin's folder, which all the stores of the class share. It may be missing.
	Folder string
}

// Known lists the stores in a data directory's stores.json, configured or not. It changes nothing and
// needs no lock. Its error names a file that is missing, damaged, or from a newer release.
func Known(dataDir string) ([]KnownStore, error) {
	c, err := readCatalogue(dataDir)
	if err != nil {
		return nil, err
	}
	var known []KnownStore
	for _, e := range c.Stores {
		known = append(known, KnownStore{Name: e.Name, Class: e.Class, Folder: folderOf(dataDir, e.Class)})
	}
	return known, nil
}
