package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	markdownCode    = regexp.MustCompile("(?s)```.*?```")
	markdownLink    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	markdownHeading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor     = regexp.MustCompile(`[^\w -]`)
)

func proseOf(t *testing.T, page string) string {
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	return markdownCode.ReplaceAllString(string(text), "")
}

// anchorsOf spells a page's headings as GitHub does.
func anchorsOf(t *testing.T, page string) (anchors []string) {
	for _, heading := range markdownHeading.FindAllStringSubmatch(proseOf(t, page), -1) {
		plain := notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(plain, " ", "-"))
	}
	return anchors
}

func TestTheReadmeListsEveryPageAndEveryLinkLeadsSomewhere(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("../docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	readme := proseOf(t, "../README.md")
	for _, page := range pages {
		assert.True(t, strings.Contains(readme, "(docs/"+filepath.Base(page)+")"), "the README does not list %s", page)
	}

	for _, page := range append(pages, "../README.md", "../CONTRIBUTING.md") {
		for _, link := range markdownLink.FindAllStringSubmatch(proseOf(t, page), -1) {
			if strings.Contains(link[1], "://") {
				continue
			}
			path, anchor, hasAnchor := strings.Cut(link[1], "#")
			target := page
			if path != "" {
				target = filepath.Join(filepath.Dir(page), path)
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, "%s links to %s", page, link[1]) && hasAnchor {
				assert.Contains(t, anchorsOf(t, target), anchor, "%s links to %s", page, link[1])
			}
		}
	}
}
