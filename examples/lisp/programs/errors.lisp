; A form that fails is reported with its line, and the next one runs.
(print missing)
(car 1)
(+ 1 'two)
(1 2)
(cons 1)
((lambda (x) x) 1 2)
(if)
(define 1 2)
(lambda (1) 2)
(print 'done)
; A form that cannot be read ends the program.
(print (+ 1 2)
(print 'never)
