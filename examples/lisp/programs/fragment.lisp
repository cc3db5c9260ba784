; Builds a long list, then keeps one item in ten, which leaves a survivor on every page.
; Run it with --stats to see the packs that give those pages back.
(define build (lambda (n items) (if (= n 0) items (build (- n 1) (cons (list n n n) items)))))
(define thin
  (lambda (items skip kept)
    (if items
        (if (= skip 0)
            (thin (cdr items) 9 (cons (car items) kept))
            (thin (cdr items) (- skip 1) kept))
        kept)))
(define total (lambda (items sum) (if items (total (cdr items) (+ sum (car (cdr (car items))))) sum)))

(define rows (build 60000 ()))
(print (total rows 0))
(define rows (thin rows 0 ()))
(print (total rows 0))
(print (total (build 60000 ()) 0) (total rows 0))
