package main

import (
	"fmt"
	"io"
	"slices"
)

const tableHead = `| Scenario | Program | Messages | Runs | Messages a second | Ratio | Answer in ms: 50%, 99%, 99.9% | CPU µs a message | Peak memory | Repeats |
|---|---|---:|---:|---:|---:|---:|---:|---:|---:|
`

// writeRows reports a scenario from its results, by subject and round.
func writeRows(out io.Writer, sc scenario, results [][]result) {
	for i, runs := range results {
		var rates, ratios, cpu []float64
		var answers [3][]float64
		var memory int64
		var repeats int
		for round, r := range runs {
			// A ratio is taken within a round, since the machine's speed drifts between rounds.
			ratio := r.rate() / results[0][round].rate()
			if sc.peers {
				ratio = 1 / ratio
			}
			rates, ratios = append(rates, r.rate()), append(ratios, ratio)
			cpu = append(cpu, float64(r.cpu.Microseconds())/float64(r.messages))
			for p, wait := range r.answers {
				answers[p] = append(answers[p], wait.Seconds()*1000)
			}
			memory, repeats = max(memory, r.memory), repeats+r.repeats
		}
		var ratio, answered, used string
		if i > 0 {
			if ratio = spread("%.2f", ratios); sc.peers {
				ratio = "esb: " + ratio
			}
		}
		if median(answers[0]) > 0 {
			answered = fmt.Sprintf("%.1f, %.0f, %.0f", median(answers[0]), median(answers[1]), median(answers[2]))
		}
		if median(cpu) > 0 {
			used = fmt.Sprintf("%.0f", median(cpu))
		}
		fmt.Fprintf(out, "| %s | %s | %d | %d | %s | %s | %s | %s | %s | %d |\n",
			sc.name, sc.subjects[i].name, runs[0].messages, len(runs), spread("%.0f", rates), ratio, answered, used, megabytes(memory), repeats)
	}
}

func median(values []float64) float64 {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	return (sorted[(n-1)/2] + sorted[n/2]) / 2
}

// spread writes the median, then the least and the greatest.
func spread(format string, values []float64) string {
	if len(values) == 1 {
		return fmt.Sprintf(format, values[0])
	}
	return fmt.Sprintf(format+" ("+format+" to "+format+")", median(values), slices.Min(values), slices.Max(values))
}

func megabytes(n int64) string {
	if n == 0 {
		return "not measured"
	}
	return fmt.Sprintf("%.0f MB", float64(n)/1e6)
}
