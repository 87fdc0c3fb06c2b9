package queue

// Contents is which records a queue holds, leased or not.
type Contents struct {
	// Next is the sequence number of the next queued record. A number is never used twice.
	Next uint64
	// Held has the queued records, and Messages counts them.
	Held     Runs
	Messages int64

	// Deferred records are numbered from 1. Only the [Index] lists them, since they leave in any order.
	LastDeferred uint64
	Deferred     int64

	// Bytes is the size of the records of both sections.
	Bytes int64
	// Checksums are the backend's own.
	Checksums [3]uint32
}

// Total counts the records of both sections.
func (c Contents) Total() int64 { return c.Messages + c.Deferred }

// IsNew reports whether the queue has never had a record.
func (c Contents) IsNew() bool { return c.Next == 0 && c.LastDeferred == 0 }

// Add counts in a queued record and returns its sequence number, or an error that wraps [sdk.ErrFull].
func (c *Contents) Add(size int64, l Limits) (uint64, error) {
	if err := l.admit(*c, 1, size); err != nil {
		return 0, err
	}
	c.Held.Add(Run{c.Next, c.Next + 1})
	c.Next++
	c.Messages++
	c.Bytes += size
	return c.Next - 1, nil
}

// Apply counts in a change, or none of it after an error, which wraps [sdk.ErrFull].
func (c *Contents) Apply(change *Change) error {
	var added int64
	for _, e := range change.Added {
		added += e.Size
	}
	if err := change.Limits.admit(*c, int64(len(change.Added)), added); err != nil {
		return err
	}
	c.LastDeferred += uint64(len(change.Added))
	c.Deferred += int64(len(change.Added))
	c.Bytes += added
	for _, saved := range change.Saved {
		c.Bytes += saved.After().Size - saved.Size
	}
	for _, t := range change.Removed {
		if t.Section == Deferred {
			c.Deferred--
			c.Bytes -= t.Size
		} else if c.Held.Remove(t.Seq) {
			c.Messages--
			c.Bytes -= t.Size
		}
	}
	// The size of a damaged record may not be known, and must not count for ever.
	if c.Total() == 0 || c.Bytes < 0 {
		c.Bytes = 0
	}
	return nil
}
