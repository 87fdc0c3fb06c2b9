package flow

import "iter"

// Reach says which stores and endpoints each artifact leads to. It shortens the ways between them as
// it goes, so a long chain of sequences is walked once however many proxies use it.
type Reach struct {
	uses map[artifact][]artifact
	// shortcut has, for an artifact that leads only one way, the next one that ends or forks. It is
	// zero for one that leads nowhere.
	shortcut map[artifact]artifact
	// next has the shortcuts of what an artifact uses.
	next map[artifact][]artifact
	// finished has the artifacts whose next is whole.
	finished map[artifact]bool
}

// Reach returns a Reach for the names noted so far.
func (n *Names) Reach() *Reach {
	return &Reach{uses: n.uses, shortcut: map[artifact]artifact{}, next: map[artifact][]artifact{}, finished: map[artifact]bool{}}
}

func (a artifact) isEnd() bool { return a.kind == KindStore || a.kind == KindEndpoint }

func (r *Reach) shorten(a artifact) artifact {
	if a.name == "" {
		return artifact{}
	}
	if a.isEnd() {
		return a
	}
	if known, isKnown := r.shortcut[a]; isKnown {
		return known
	}
	// Sequences that call each other come back here.
	r.shortcut[a] = a
	seen := map[artifact]bool{a: true, {}: true}
	for _, used := range r.uses[a] {
		for _, next := range r.through(r.shorten(used)) {
			if !seen[next] {
				seen[next] = true
				r.next[a] = append(r.next[a], next)
			}
		}
	}
	r.finished[a] = true
	switch len(r.next[a]) {
	case 0:
		r.shortcut[a] = artifact{}
	case 1:
		r.shortcut[a] = r.next[a][0]
	}
	return r.shortcut[a]
}

// maxCopied is the widest fork that its users take over. Copying wider ones would take more than linear time.
const maxCopied = 32

// through returns what a narrow fork leads to, and otherwise the artifact itself.
func (r *Reach) through(a artifact) []artifact {
	if next := r.next[a]; r.finished[a] && len(next) <= maxCopied {
		return next
	}
	return []artifact{a}
}

// From yields the stores and endpoints that an artifact names, itself or through sequences.
func (r *Reach) From(kind Kind, name string) iter.Seq2[Kind, string] {
	return func(yield func(Kind, string) bool) {
		seen := map[artifact]bool{}
		for queue := []artifact{r.shorten(artifact{kind, name})}; len(queue) > 0; queue = queue[1:] {
			a := queue[0]
			if seen[a] {
				continue
			}
			seen[a] = true
			queue = append(queue, r.next[a]...)
			if a.isEnd() && !yield(a.kind, a.name) {
				return
			}
		}
	}
}

// ReachesAny reports whether one of some artifacts, itself or through others, has a name that only a
// message will tell.
func (n *Names) ReachesAny(from map[Kind][]string) bool {
	var queue []artifact
	for kind, names := range from {
		for _, name := range names {
			queue = append(queue, artifact{kind, name})
		}
	}
	seen := map[artifact]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		a := queue[0]
		if !seen[a] && a.kind != KindStore {
			queue = append(queue, n.uses[a]...)
		}
		seen[a] = true
	}
	return seen[anyStore]
}
