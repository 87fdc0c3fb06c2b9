package datadir_test

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/esb/esb/core/internal/datadir"
)

type file struct {
	Format int
	Names  []string
}

func TestNoChangedBitAndNoCutPassesAsChecked(t *testing.T) {
	data, err := datadir.MarshalChecked(file{Format: 2, Names: []string{"orders", ",\n  \"checksum\": "}})
	var got file
	if checked, again := datadir.UnmarshalChecked(data, &got); err != nil || again != nil || !checked || len(got.Names) != 2 || !json.Valid(data) {
		t.Fatalf("%s came back as %+v: %v, %v", data, got, err, again)
	}
	for bit := range 8 * len(data) {
		flipped := bytes.Clone(data)
		flipped[bit/8] ^= 1 << (bit % 8)
		for _, damaged := range [][]byte{flipped, data[:bit/8]} {
			if checked, err := datadir.UnmarshalChecked(damaged, new(file)); checked && err == nil {
				t.Fatalf("this passes: %s", damaged)
			}
		}
	}
}

func TestAFileFromBeforeChecksumsIsRead(t *testing.T) {
	var got file
	if checked, err := datadir.UnmarshalChecked([]byte(`{"Format": 1}`), &got); checked || err != nil || got.Format != 1 {
		t.Errorf("got %+v, %v, %v", got, checked, err)
	}
}
