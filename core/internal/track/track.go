// Package track keeps what has happened to each message, after the message has gone too. It is no
// part of the delivery guarantee: it loses events, and says so, before it would delay a message.
//
// Start at [Tracker]. Record encodes an event (entry.go) into a buffer. One goroutine (writer.go)
// appends the buffer as compressed blocks (block.go) to the newest of a row of segments (segment.go),
// each of which gets an index (index.go) once it is full, and deletes the oldest (trim.go). A look-up
// (find.go) reads the blocks that the indexes name, and story.go works out each message's state.
package track
