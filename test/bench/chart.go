package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// chart draws each subject's median rate as a bar, and its least and greatest as a line, in SVG.
func chart(title string, subjects []subject, results [][]result) []byte {
	const width, left, longest, top, step = 720, 270, 380, 44, 30
	rates := make([][]float64, len(results))
	var most float64
	for i, runs := range results {
		for _, r := range runs {
			rates[i], most = append(rates[i], r.rate()), max(most, r.rate())
		}
	}
	x := func(rate float64) float64 { return left + longest*rate/most }

	var svg strings.Builder
	height := top + step*len(subjects) + 8
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#1f2328">`+"\n", width, height)
	fmt.Fprintf(&svg, `<rect width="100%%" height="100%%" rx="6" fill="#fff"/><text x="14" y="25" font-weight="bold">%s</text>`+"\n", html.EscapeString(title))
	for i, sub := range subjects {
		keeps, colour := "synced to disk", "#57606a"
		if sub.volatile {
			keeps, colour = "in memory only", "#c4ccd4"
		} else if i == 0 {
			colour = "#0969da"
		}
		y, middle := top+step*i, median(rates[i])
		fmt.Fprintf(&svg, `<text x="14" y="%d">%s <tspan fill="#57606a">(%s)</tspan></text>`, y+15, html.EscapeString(sub.name), keeps)
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="20" fill="%s"/>`, left, y, x(middle)-left, colour)
		fmt.Fprintf(&svg, `<path d="M%.0f %dH%.0f" stroke="#1f2328"/>`, x(slices.Min(rates[i])), y+10, x(slices.Max(rates[i])))
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d">%.0f</text>`+"\n", x(slices.Max(rates[i]))+8, y+15, middle)
	}
	return []byte(svg.String() + "</svg>\n")
}
