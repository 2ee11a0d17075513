package fileinput

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func TestUntidyCSVGivesTheSameTable(t *testing.T) {
	const (
		clean = "zip,name,price\n01234,Zoë,1234.5\n99999,,2\n"
		want  = `{"zip":"01234","name":"Zoë","price":1234.5} {"zip":"99999","name":null,"price":2}`
	)
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	cases := []fileCase{
		{name: "clean", file: clean},
		{name: "byte-order mark and CRLF", file: byteOrderMark + with("\n", "\r\n")},
		{name: "CR", file: with("\n", "\r")},
		{name: "UTF-16 with tabs", file: inUTF16(with(",", "\t"), unicode.LittleEndian, unicode.UseBOM)},
		{name: "Windows-1252", file: with("ë", "\xeb")},
		{name: "empty rows", file: "\n" + with("\n", "\n\n,,\n")},
		{name: "semicolons", file: with(",", ";", ".", ",")},
		{name: "thousands", file: with(",", ";", "1234.5", "1.234,5")},
		{name: "spaces around headers", file: with("zip,name,price", ` zip , "name" , price `)},
		{name: "spaces after delimiters", file: with(",", ", ")},
		{name: "no-break space in thousands", file: with(",", ";", "1234.5", "1\u00a0234,5")},
		{name: "title", file: "Prices\n\n" + clean},
		{name: "padded title", file: "Prices,,\nExported,2024-01-01,\n,,\n" + clean},
		{name: "title with a comma", file: "Prices, March\n" + clean},
		{name: "title by flag", file: "a,b,c\n" + clean, flags: "--header-line 2"},
		{name: "Excel's hint", file: "sep=|\n" + with(",", "|")},
		{name: "trailing delimiters", file: with("\n", ",\n")},
		{name: "repeated header", file: with("99999", "zip,name,price\n99999")},
		{name: "delimiter by flag", file: with(",", ":"), flags: "--delimiter :"},
	}
	for i := range cases {
		cases[i].want = want
	}
	check(t, "-", cases)
}

func TestCSVRows(t *testing.T) {
	check(t, "a.csv", []fileCase{
		{"quoting", "a,b\n\"x,\"\"y\"\"\r\nz\",5\" nail\n", "", `{"a":"x,\"y\"\u000d\nz","b":"5\" nail"}`},
		{"wrong counts", "a,b\n1,2\n3\n4,5,6\n7,8\n", "", `{"a":1,"b":2} !3 !4 {"a":7,"b":8}`},
		{"open quote", "a,b\n1,\"x\n2,y\n3,\"z\"\n", "", `!2 {"a":2,"b":"y"} {"a":3,"b":"z"}`},
		{"a broken row that is JSON", "a,b\n1,2\n{}\n", "", `{"a":1,"b":2} !3`},
		{"quotes in TSV", "a\tb\n\"x\" y\t1\n", "", `{"a":"\"x\" y","b":1}`},
		{"names", ",a,a,a_2\n1,2,3,4\n", "", `{"column_1":1,"a":2,"a_3":3,"a_2":4}`},
		{"one column", "name\nAda\nBo\n", "", `{"name":"Ada"} {"name":"Bo"}`},
		{"years as names", "district,2021\nNorth,12\n", "", `{"district":"North","2021":12}`},
		{"no header", "1,x\n2,y\n", "--no-header", `{"column_1":1,"column_2":"x"} {"column_1":2,"column_2":"y"}`},
		{"decimal by flag", "a;b\n1.234;x\n", "--decimal comma", `{"a":1234,"b":"x"}`},
		{"decimal by neighbour", "a;b\n1.234;0,5\n", "", `{"a":1234,"b":0.5}`},
		{"list between commas", "a,b\n\"1,2\",x\n", "", `{"a":"1,2","b":"x"}`},
	})
}

func TestCSVTypes(t *testing.T) {
	for _, c := range []struct{ cells, values, declared string }{
		{"1|-2| 3 |", `1 -2 3 null`, ""},
		{"1|2.5|1e-3", `1 2.5 1e-3`, "double"},
		{"nan|1|-inf|\u22122", `"NaN" 1 "-Infinity" -2`, "double"},
		{"Inf|Sup", `"Inf" "Sup"`, ""},
		{" x|y ", `" x" "y "`, ""},
		{"12|012", `"12" "012"`, "string"},
		{"+4930|12E3", `"+4930" "12E3"`, ""},
		{"TRUE|false", `true false`, ""},
		{"2024-02-29|2024-03-01", `"2024-02-29" "2024-03-01"`, ""},
		{"2024-02-29|soon", `"2024-02-29" "soon"`, "string"},
		{"1|12345678901234567890", `1 12345678901234567890`, "decimal(38,0)"},
		{"0.5|9007199254740993", `"0.5" "9007199254740993"`, "string"},
		{"0.1234567890123456789", `"0.1234567890123456789"`, ""},
		{"192.168.100.200", `"192.168.100.200"`, ""},
	} {
		t.Run(c.cells, func(t *testing.T) {
			o := read(t, strings.NewReader("k,v\nx,"+strings.ReplaceAll(c.cells, "|", "\nx,")), "-", "")
			require.NoError(t, o.err)
			require.Equal(t, c.values, strings.NewReplacer(`{"k":"x","v":`, "", "}", "").Replace(strings.Join(o.events, " ")))
			require.Equal(t, c.declared, o.types["v"])
		})
	}
}

func TestCellsPastTheLookAhead(t *testing.T) {
	o := read(t, strings.NewReader("a;b;c\n"+strings.Repeat("1;1;1\n", typingRows)+"007;1.234;2,5\n"), "-", "")
	require.NoError(t, o.err)
	require.Equal(t, `{"a":"007","b":"1.234","c":2.5}`, o.events[typingRows])
}

func TestWhatIsAssumedIsTold(t *testing.T) {
	for file, want := range map[string]string{
		"a,b\n1,1\n2,2\nTotal,3\n": `line 4 has "Total"`,
		"Title\na,b\n1,2\n":        "--header-line",
		"a,b\n\xe9,1\n":            "Windows-1252",
		"a,b\n":                    "no rows",
	} {
		o := read(t, strings.NewReader(file), "-", "")
		require.NoError(t, o.err)
		require.Len(t, o.notices, 1, file)
		require.Contains(t, o.notices[0], want)
	}
}

func TestAmbiguityNamesItsFlag(t *testing.T) {
	for file, flag := range map[string]string{
		"a;b\n1.234;x\n":             "--decimal",
		"a,b\n\"1,234\",x\n":         "--decimal",
		"a,b;c\nx,y;z\n":             "--delimiter",
		"1,x\n2,y\n":                 "--no-header",
		"a,b\nc,d,e\nf,g,h\ni,j,k\n": "--header-line",
		"some words\n":               "--format",
	} {
		o := read(t, strings.NewReader(file), "-", "")
		require.ErrorIs(t, o.err, ErrAmbiguous, file)
		require.ErrorContains(t, o.err, flag)
		require.Empty(t, o.events)
	}
}

func FuzzCSV(f *testing.F) {
	for _, seed := range []string{"a,b\n1,\"x\"\"\ny\"\n", "Title\n\na;b\r\n1.234,5;TRUE\r\n",
		"sep=|\na|a|\n\xe9|2024-01-01|-.5e+3", "\xff\xfea\x00\t\x00b\x00"} {
		f.Add([]byte(seed), false)
	}
	f.Fuzz(func(t *testing.T, file []byte, noHeader bool) {
		flags := "--format csv"
		if noHeader {
			flags += " --no-header"
		}
		read(t, bytes.NewReader(file), "-", flags)
	})
}

func TestAYearAboveOthersMayBeData(t *testing.T) {
	require.ErrorIs(t, read(t, strings.NewReader("Ada,1985\nBo,1990\n"), "a.csv", "").err, ErrAmbiguous)
}

func TestYearsThatAreTakenAsNamesAreToldOf(t *testing.T) {
	for _, title := range []string{"", "Costs\n\n"} {
		o := read(t, strings.NewReader(title+"rent,2000\nfood,350\nfuel,90\n"), "a.csv", "")
		require.Contains(t, strings.Join(o.notices, "\n"), "took the years", title)
	}
}

func TestATimeNeedsNoSeconds(t *testing.T) {
	require.Equal(t, timestamp, kindOf([]byte("2026-05-06 08:00"), '.'))
	require.Equal(t, timestampTz, kindOf([]byte("2026-05-06T08:00+01:00"), '.'))
}

func TestARowThatIsNotTextNamesTheEncodingThatWasTried(t *testing.T) {
	for _, flags := range []string{"", "--encoding windows-1252"} {
		o := read(t, strings.NewReader("a,b\nZo\xeb,x\n\x81,y\n"), "a.csv", flags)
		require.Equal(t, []string{not1252}, o.problems)
	}
}
