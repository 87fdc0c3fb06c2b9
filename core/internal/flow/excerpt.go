package flow

// This file keeps the body of a refusal for the processor whose attempt has met it. A debt itself
// keeps only ReplyStart bytes, since a flow may have thousands.

// maxExcerpts is how many open debts have an excerpt. The first open debt is the one that is
// reported, and the others stand by in case that is settled.
const maxExcerpts = 8

// excerpt is what a processor sees of the reply that a debt is for.
type excerpt struct {
	debt *debt
	text []byte
	// charged is the memory that has been taken for this place, which later debts use again.
	charged int
}

// addDebt writes a debt into the ledger. reply is the backend's whole answer, or nil.
func (mc *Context) addDebt(d *debt, reply *Reply) {
	var grown int
	mc.run.ledger.update(func(a *account) {
		a.debts = append(a.debts, d)
		if mc.run.Attempt > 0 && reply != nil && len(reply.Body) > ReplyStart {
			grown = a.keepExcerpt(d, reply)
		}
	})
	// The claim remembers a refusal, which fails the step.
	if grown > 0 && mc.Memory().Take(int64(grown)) == nil {
		mc.keepToEnd(int64(grown))
	}
}

// keepExcerpt returns how much more memory the excerpts need than has been taken for them.
func (a *account) keepExcerpt(d *debt, reply *Reply) (grown int) {
	place := a.placeForExcerpt()
	if place == nil {
		return 0
	}
	place.debt, place.text = d, reply.excerpt()
	grown = max(cap(place.text)-place.charged, 0)
	place.charged += grown
	return grown
}

// placeForExcerpt returns that of a settled debt, or else a new one, or nil if there may be no more.
func (a *account) placeForExcerpt() *excerpt {
	for _, e := range a.excerpts {
		if !e.debt.isOpen() {
			return e
		}
	}
	if len(a.excerpts) == maxExcerpts {
		return nil
	}
	place := &excerpt{}
	a.excerpts = append(a.excerpts, place)
	return place
}

// Excerpt returns the start of the reply that the flow has failed for, unpacked, or nil if it has
// failed for none.
func (o Outcome) Excerpt() []byte {
	if o.Fault == nil || o.Fault.Reply == nil {
		return nil
	}
	for _, e := range o.excerpts {
		if e.debt.fault == o.Fault {
			return e.text
		}
	}
	return o.Fault.Reply.excerpt()
}
