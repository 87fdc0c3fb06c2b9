package delivery

import "context"

// SendBatch sends the first message alone.
func (a *FlowActions) SendBatch(ctx context.Context, attempts []Attempt) (int, Result) {
	return 1, a.Perform(ctx, attempts[0])
}
