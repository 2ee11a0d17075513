package row

import "github.com/lakemill/lakemill/services/internal/iceberg/schema"

// Join appends a row of root that has the fields of two others. Where both have a field, that of the first counts.
func Join(dst []byte, root *schema.Field, first, second []byte) []byte {
	for {
		i, firstValue := Tag(first, 0)
		j, secondValue := Tag(second, 0)
		switch {
		case i < 0:
			return append(dst, second...)
		case j < 0:
			return append(dst, first...)
		}
		if j <= i {
			end := Skip(root.Children[j], second, secondValue)
			if j < i {
				dst = append(dst, second[:end]...)
			}
			second = second[end:]
			continue
		}
		end := Skip(root.Children[i], first, firstValue)
		dst = append(dst, first[:end]...)
		first = first[end:]
	}
}
