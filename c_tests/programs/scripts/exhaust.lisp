;; Running out of memory is a condition, and the heap serves again afterwards.
(ext:set-limit 'ext:heap-size (* 48 1024 1024))
(defvar *hoard* (make-array 100000 :initial-element nil))
(dotimes (round 3)
  (format t "~a~%" (handler-case (dotimes (i (length *hoard*) 'never) (setf (aref *hoard* i) (make-array 1000)))
                     (ext:storage-exhausted () (fill *hoard* nil) 'exhausted)))
  (ext:gc t))
(format t "~a~%" (length (make-list 500000)))
