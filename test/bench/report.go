package main

import (
	"fmt"
	"io"
	"slices"
)

const tableHead = `| Scenario | Program | Messages | Runs | Messages a second | Ratio | Peak memory | Repeats |
|---|---|---:|---:|---:|---:|---:|---:|
`

// writeRows reports a scenario from its results, by subject and round.
func writeRows(out io.Writer, sc scenario, results [][]result) {
	for i, runs := range results {
		var rates, ratios []float64
		var memory int64
		var repeats int
		for round, r := range runs {
			// A ratio is taken within a round, since the machine's speed drifts between rounds.
			rates, ratios = append(rates, r.rate()), append(ratios, r.rate()/results[0][round].rate())
			memory, repeats = max(memory, r.memory), repeats+r.repeats
		}
		ratio := ""
		if i > 0 {
			ratio = spread("%.2f", ratios)
		}
		fmt.Fprintf(out, "| %s | %s | %d | %d | %s | %s | %s | %d |\n",
			sc.name, sc.subjects[i].name, runs[0].messages, len(runs), spread("%.0f", rates), ratio, megabytes(memory), repeats)
	}
}

// spread writes the median, then the least and the greatest.
func spread(format string, values []float64) string {
	slices.Sort(values)
	n := len(values)
	if n == 1 {
		return fmt.Sprintf(format, values[0])
	}
	return fmt.Sprintf(format+" ("+format+" to "+format+")", (values[(n-1)/2]+values[n/2])/2, values[0], values[n-1])
}

func megabytes(n int64) string {
	if n == 0 {
		return "not measured"
	}
	return fmt.Sprintf("%.0f MB", float64(n)/1e6)
}
