package sdk

import (
	"context"
	"io"
	"log/slog"
)

// LocalData is for a store plugin that keeps its messages in [StoreConfig].Dir. It has the
// capability [KeepsData]. Through it, `esb data` checks, salvages, backs up and restores that folder,
// and esb finds the stores that hold messages and are no longer configured. Its methods may be called
// while stores of the folder are open in the same process, except for Import. Once a store has been
// opened, the plugin keeps at least one file in the folder: esb takes an empty one for lost.
type LocalData interface {
	// Stores lists the stores that hold messages. OpenStore takes each name, with no parameters.
	Stores(context.Context, DataConfig) ([]StoreReport, error)
	// Export writes all that can be read, as it was at one moment, and reports what cannot. Damage is
	// no error. That moment is before its first write, and before it first tells its progress. It changes
	// no file and stops no writer. With a nil writer it only checks.
	Export(context.Context, DataConfig, io.Writer) (DataReport, error)
	// Import fills an empty folder from what this release or an earlier one exported. Nil means that
	// all of it is durable. After an error, esb removes the folder.
	Import(context.Context, DataConfig, io.Reader) error
}

// DataConfig says which folder [LocalData] works on.
type DataConfig struct {
	Dir string
	// Names are the stores that esb knows to have used the folder, for a plugin that keeps no names.
	Names []string
	// Progress, if set, is told now and then how many messages Export has read, and how many it expects.
	Progress func(done, total int64)
	Logger   *slog.Logger
}

// DataReport is what [LocalData].Export found.
type DataReport struct {
	Stores []StoreReport `json:"stores"`
	// Damage is empty if the export is whole.
	Damage []Damage `json:"damage"`
}

// StoreReport says how much of one store can be read.
type StoreReport struct {
	Name     string `json:"name"`
	Messages int64  `json:"messages"`
	// Lost counts the messages that cannot be read. LostIDs has those of their IDs that can, which
	// may themselves be damaged.
	Lost    int64    `json:"lost,omitempty"`
	LostIDs []string `json:"lostIds,omitempty"`
	// Uncertain says that the latest list of the store's messages is gone. Some that were delivered
	// may then count in Messages or Lost, and some that were lost in neither.
	Uncertain bool `json:"uncertain,omitempty"`
}

// Damage is what is wrong with one file.
type Damage struct {
	// File is relative to the folder. It may be a pattern, if the file's name is lost with it.
	File string `json:"file"`
	// Problem follows the file's name in a sentence, as "is missing" does.
	Problem string `json:"problem"`
}
