package handler

// builders has a line for each class that esb has built in. A builder reports what is wrong with its
// element, and what it then returns is never run.
var builders = map[string]func(*element) Handler{
	"api-key":            buildAPIKey,
	"jwt":                buildJWT,
	"signature":          buildSignature,
	"basic":              buildBasic,
	"client-certificate": buildClientCertificate,
	"rate-limit":         buildRateLimit,
	wso2Basic:            buildWSO2Basic,
}
