; A full heap is an ordinary error, and the heap stays usable.
(define kept '(still here))
(define hoard (lambda (items) (hoard (cons 0 items))))
(hoard ())
(print kept)

; The stack is in the heap too, so deep recursion works and endless recursion ends the same way.
(define depth (lambda (n) (if (= n 0) 0 (+ 1 (depth (- n 1))))))
(depth -1)
(print (depth 20000))
