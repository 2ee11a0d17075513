package rejects

import (
	"bytes"
	"encoding/json"
	"slices"
)

// A line of a packed file has the fields of Reject in their order: first the origin, which is all that describes the
// message, then the reason, and last the body. reasonField begins the reason. It cannot be a part of a string, whose
// quotes are escaped, nor of a header, whose value is a list.
const reasonField = `,"reason":"`

// lineParser decodes the lines of one packed file, in order.
//
// Each reject of a message repeats the message's headers, which can be thousands of times its own size. So an origin is
// decoded once, and its rejects share it in memory as they did when they were made.
type lineParser struct {
	// origin is the last reject with no reason or body, and originText is its line up to and with reasonField.
	origin     Reject
	originText []byte
}

func (p *lineParser) parse(line []byte) (Reject, error) {
	if len(p.originText) > 0 && bytes.HasPrefix(line, p.originText) {
		reject := p.origin
		fields := line[len(p.originText)-len(reasonField)+len(","):]
		err := json.Unmarshal(slices.Concat([]byte("{"), fields), &reject)
		return reject, err
	}

	var reject Reject
	if err := json.Unmarshal(line, &reject); err != nil {
		return reject, err
	}
	if at := bytes.Index(line, []byte(reasonField)); at >= 0 {
		p.origin = reject
		p.origin.Reason = ""
		p.origin.Body = nil
		p.originText = append(p.originText[:0], line[:at+len(reasonField)]...)
	}
	return reject, nil
}
